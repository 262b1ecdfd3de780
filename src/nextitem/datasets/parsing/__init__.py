"""Finding files and turning their text into values, with errors that name the file and the line."""
