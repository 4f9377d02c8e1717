"""Copies of the tables for BI tools and spreadsheets."""
