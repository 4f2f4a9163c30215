"""A committee's vote on submitted plans."""
