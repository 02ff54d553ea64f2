"""Reads and writes MySQL and MariaDB, through PyMySQL."""
