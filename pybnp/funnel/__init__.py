"""What a fitted sales funnel says about leads, and how well it predicts them."""
