"""What a shared worker does without being asked: schedules, hot folders, notices and taking up edits."""
