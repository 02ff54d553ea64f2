"""What an import remembers between loads, and which staged rows are new to it."""
