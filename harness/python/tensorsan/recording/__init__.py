"""Records the calls that examples make into a module. docs/recording.md describes the design."""
