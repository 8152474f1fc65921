"""Methods for demonstrations ranked by quality."""
