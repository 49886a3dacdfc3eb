"""Optuna's database: connecting, transactions, and what its studies and trials mean to gramtune."""
