"""Proving a medoid optimal with integer programs."""
