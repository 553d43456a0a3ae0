"""From the description of a survey to a simulated data vector with its covariance."""
