"""Random search on a database that workers share. A trial's slot is its place in the budget, and seeds its draw."""
