"""What is kept: the database, and the user's configuration file."""
