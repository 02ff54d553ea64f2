"""Takes files that are sent to the console: asks what is unclear, and previews, mends and loads them."""
