"""REST resources and their OpenAPI document."""
