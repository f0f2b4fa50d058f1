// A density: each point is a unit, and its coefficients are the point itself.
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
}
data {
  #include blocks/data.stan
  matrix[n_units, n_terms] points;
}
transformed data {
  #include blocks/transformed_data.stan
}
parameters {
  #include blocks/parameters.stan
}
model {
  #include blocks/coefficients.stan
  // Adding a zero that the parameters made lets the compiler store these as it stores them.
  coefficients = points + 0 * shifts;
  fits = shifts * rep_matrix(0, n_terms, 1);
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
