"""Tables in; pictures and text out. Nothing here trains."""
