"""Between the tables and the model: cells in; statuses, dates and curves out."""
