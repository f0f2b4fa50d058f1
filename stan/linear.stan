// Linear regression: outcome ~ Normal(design * the unit's coefficients, sigma).
//
// A unit's rows enter through sufficient statistics. With X'X = R'R and R'q = X'y, its sum of
// squares is |q - R coefficients|^2 + leftover. Units with the same X'X share one R, which makes
// it cheap to integrate their coefficients out.
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
}
data {
  #include blocks/data.stan
  int<lower=1> n_designs;
  array[n_designs] matrix[n_terms, n_terms] design_root; // R
  array[n_units] int<lower=1, upper=n_designs> unit_design;
  matrix[n_units, n_terms] projected; // q
  vector[n_units] leftover;
  vector<lower=1>[n_units] n_rows;
  vector<lower=0>[2] noise_prior; // sigma^2 ~ InvGamma(shape, scale)
}
transformed data {
  #include blocks/transformed_data.stan

  // All the units' R stacked, as one sparse matrix.
  matrix[n_units * n_terms, n_terms] stacked;
  array[n_units * n_terms] int row_unit;
  for (i in 1 : n_units) {
    stacked[(i - 1) * n_terms + 1 : i * n_terms] = design_root[unit_design[i]];
    row_unit[(i - 1) * n_terms + 1 : i * n_terms] = rep_array(i, n_terms);
  }
  vector[n_units * n_terms] stacked_outcome = to_vector(projected');
  array[n_units + 1] int first_row = group_starts(row_unit, n_units);
  array[n_units * n_terms + 1] int first_entry = csr_extract_u(stacked);
  vector[first_entry[n_units * n_terms + 1] - 1] entry_value = csr_extract_w(stacked);
  array[rows(entry_value)] int entry_column = entry_columns(stacked, row_unit, n_units);

  array[n_units] int by_design = sort_indices_asc(unit_design);
  array[n_units] int by_unit = sort_indices_asc(by_design);
  array[n_designs + 1] int first_member = group_starts(unit_design, n_designs);

  // One component needs only each design's sums of products of (q, covariates, 1).
  int n_moments = n_terms + n_covariates + 1;
  matrix[n_units, n_moments] summaries
      = append_col(append_col(projected, unit_covariates), ones_vector(n_units));
  array[n_designs] matrix[n_moments, n_moments] moments
      = rep_array(rep_matrix(0, n_moments, n_moments), n_designs);
  for (i in 1 : (coefficient_role == 2 ? n_units : 0)) {
    moments[unit_design[i]] += summaries[i]' * summaries[i];
  }
}
parameters {
  #include blocks/parameters.stan
  vector[1] log_sigma;
}
model {
  #include blocks/coefficients.stan
  real variance = exp(2 * log_sigma[1]);
  target += -2 * noise_prior[1] * log_sigma[1] - noise_prior[2] / variance;
  target += -sum(n_rows - n_terms) * log_sigma[1] - 0.5 * sum(leftover) / variance;
  if (covariance > 0 && coefficient_role == 2) {
    // q ~ Normal(R mean, R Sigma R' + sigma^2 I) under each component.
    matrix[n_units, n_components] sorted_fits = rep_matrix(0, n_units, n_components);
    for (g in 1 : n_designs) {
      int first = first_member[g];
      int last = first_member[g + 1] - 1;
      matrix[n_terms, n_terms] to_outcome = unwhitener * design_root[g]';
      matrix[n_terms, n_terms] flipped = design_root[g]';
      for (k in 1 : n_components) {
        matrix[n_terms, n_terms] spread = mdivide_left_tri_low(
            narrower * precision_root(root_log_diagonal[k], root_below[k]), to_outcome);
        matrix[n_terms, n_terms] root = cholesky_decompose(add_diag(crossprod(spread), variance));
        matrix[n_terms, n_terms] whiten = mdivide_left_tri_low(root, identity_matrix(n_terms))';
        // Takes (q, covariates, 1) to the whitened gap between q and its mean.
        matrix[n_moments, n_terms] to_gap;
        to_gap[1 : n_terms] = identity_matrix(n_terms);
        for (f in 1 : n_covariates) {
          to_gap[n_terms + f] = -row(effects * flipped, f);
        }
        to_gap[n_moments] = -base_mean' * flipped - white_mean[k]' * to_outcome;
        to_gap *= whiten;
        real log_volume = sum(log(diagonal(root)));
        if (n_components == 1) {
          target += -0.5 * dot_product(to_vector(to_gap), to_vector(moments[g] * to_gap))
                    - (last - first + 1) * log_volume;
        } else {
          sorted_fits[first : last, k] = square(summaries[by_design[first : last]] * to_gap)
                                         * rep_vector(-0.5, n_terms) - log_volume;
        }
      }
    }
    fits = sorted_fits[by_unit];
  } else {
    target += -n_units * n_terms * log_sigma[1];
    for (k in 1 : n_candidates) {
      if (covariance == 0) {
        coefficients = class_coefficients(shifts, white_mean[k], unwhitener);
      }
      vector[n_units * n_terms] errors
          = stacked_outcome - csr_matrix_times_vector(n_units * n_terms, n_units * n_terms,
                                                      entry_value, entry_column, first_entry,
                                                      to_vector(coefficients));
      fits[ : , k] = group_sums(square(errors), first_row) * (-0.5 / variance);
    }
  }
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
