"""Single-file HTML reports, and the text formatting that they share with the command line."""
