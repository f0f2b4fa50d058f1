"""The Stan programs, installed as package data."""
