"""MySQL and MariaDB as a target, through PyMySQL."""
