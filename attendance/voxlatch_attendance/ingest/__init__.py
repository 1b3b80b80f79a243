"""From the broker into the database: subscribing, requesting lost events and writing batches."""
