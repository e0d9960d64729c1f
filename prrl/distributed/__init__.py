"""Worker groups, in this process or on Ray actors, and recovery from lost workers."""
