"""The covariance of density split statistics, from log-normal mocks."""
