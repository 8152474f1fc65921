"""The stages and settings that methods share."""
