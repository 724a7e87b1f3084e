"""Run and sweep folders: their files, their older formats, and loading them into Python."""
