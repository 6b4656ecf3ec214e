"""What every operation stands on: values, dispatch, views, writes and the gradient graph."""
