"""`cbm study --save_model`: the fold models behind one row of the results, as one bundle."""
