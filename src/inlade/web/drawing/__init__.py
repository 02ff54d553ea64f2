"""Where the shapes of the pages' pictures go."""
