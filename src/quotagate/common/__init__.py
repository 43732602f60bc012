"""Small things that every package uses: errors, quantities, durations and names."""
