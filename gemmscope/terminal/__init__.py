"""What the commands share: their flags, the progress bar, and how a run is saved and printed."""
