"""The remedies: when each applies, how it is measured, and how it is explained."""
