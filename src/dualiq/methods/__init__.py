"""The learning methods, their contract and the parts they share."""
