// A Poisson regression: counts ~ Poisson(exp(design * the unit's coefficients)).
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
}
data {
  #include blocks/data.stan
  int<lower=1> n_rows;
  array[n_rows] int<lower=1, upper=n_units> row_unit; // in increasing order
  matrix[n_rows, n_terms] design;
  vector<lower=0>[n_rows] counts;
}
transformed data {
  #include blocks/transformed_data.stan
  array[n_units + 1] int first_row = group_starts(row_unit, n_units);
  array[n_rows + 1] int first_entry = csr_extract_u(design);
  vector[first_entry[n_rows + 1] - 1] entry_value = csr_extract_w(design);
  array[rows(entry_value)] int entry_column = entry_columns(design, row_unit, n_units);
}
parameters {
  #include blocks/parameters.stan
}
model {
  #include blocks/coefficients.stan
  for (k in 1 : n_candidates) {
    #include blocks/candidate.stan
    vector[n_rows] log_mean = csr_matrix_times_vector(n_rows, n_units * n_terms, entry_value,
                                                      entry_column, first_entry,
                                                      to_vector(coefficients));
    fits[ : , k] = group_sums(counts .* log_mean - exp(log_mean), first_row);
  }
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
