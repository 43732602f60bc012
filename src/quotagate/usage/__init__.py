"""The usage records: their stored form, and reports from them."""
