"""Reading of frames (one entity's facts each) into a columnar forest."""
