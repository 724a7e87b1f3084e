"""The cache folder: which files in it are learnlab's, and how they are kept within a size limit."""
