"""What a shared worker does unasked: firing schedules, watching hot folders and reloading the project."""
