"""From inlade.yaml to frozen definitions, without a database."""
