"""What a fit offers: tables, predictions, diagnostics and plots."""
