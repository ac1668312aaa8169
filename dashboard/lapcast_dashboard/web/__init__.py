"""The web server, its routes and its access control."""
