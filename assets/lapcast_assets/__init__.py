"""The page's scripts, stylesheet and logo."""
