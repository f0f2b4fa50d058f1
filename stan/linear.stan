// Linear regression: outcome ~ Normal(design * the unit's coefficients, sigma), where each unit
// may have its own sigma.
//
// A unit's rows enter through sufficient statistics. With X'X = R'R and R'q = X'y, its sum of
// squares is |q - R coefficients|^2 + leftover. Units with the same X'X share one R, which makes
// it cheap to integrate their coefficients out.
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
  #include functions/unit_sigmas.stan

  // For each row i, the log density of summaries[i] * to_axes under independent normals whose
  // variances are along_axes + variances[i], less a constant.
  vector diagonal_normals(data matrix summaries, matrix to_axes, row_vector along_axes,
                          vector variances) {
    int n = rows(summaries);
    int p = cols(to_axes);
    matrix[n, p] gaps = summaries * to_axes;
    matrix[n, p] by_axis = rep_matrix(along_axes, n);
    matrix[n, p] by_row = rep_matrix(variances, p);
    matrix[n, p] totals = by_axis + by_row;
    matrix[n, p] terms = log(totals) + square(gaps) ./ totals;
    return terms * rep_vector(-0.5, p);
  }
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
  int<lower=0, upper=1> has_unit_sigmas; // 0 empties the next four: see unit_sigmas.stan
  vector<lower=0>[has_unit_sigmas] sigma_floor;
  vector<lower=0>[has_unit_sigmas] spread_prior_sd;
  vector[has_unit_sigmas * n_units] noise_estimate;
  vector<lower=0>[has_unit_sigmas * n_units] noise_precision;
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

  // Rows of R that are zero would give tied eigenvalues, which have no derivatives. So they are
  // listed last, and their entries of q count as plain errors.
  array[n_designs] int design_rank = rep_array(0, n_designs);
  array[n_designs, n_terms] int informed_first;
  array[n_designs] row_vector[n_terms] is_zero;
  for (g in 1 : n_designs) {
    for (a in 1 : n_terms) {
      is_zero[g, a] = dot_self(design_root[g, a]) == 0;
      design_rank[g] += is_zero[g, a] == 0;
    }
    informed_first[g] = sort_indices_asc(is_zero[g]);
  }
  vector[n_units] n_plain = n_rows - to_vector(design_rank[unit_design]);
  vector[n_units] plain_squares;
  for (i in 1 : n_units) {
    plain_squares[i] = leftover[i] + dot_self(projected[i] .* is_zero[unit_design[i]]);
  }
}
parameters {
  #include blocks/parameters.stan
  vector[1 - has_unit_sigmas] log_sigma;
  vector[has_unit_sigmas * (2 + n_units)] unit_noise;
}
model {
  #include blocks/coefficients.stan
  real log_common = has_unit_sigmas ? unit_noise[1] : log_sigma[1];
  real variance = exp(2 * log_common);
  target += -2 * noise_prior[1] * log_common - noise_prior[2] / variance;
  int integrated = covariance > 0 && coefficient_role == 2;
  vector[has_unit_sigmas * n_units] variances;
  if (has_unit_sigmas) {
    variances = unit_variances_lp(unit_noise, sigma_floor[1], spread_prior_sd[1], noise_estimate,
                                  noise_precision);
    vector[n_units] log_variances = log(variances);
    target += -0.5 * (dot_product(integrated ? n_plain : n_rows, log_variances)
                      + dot_product(integrated ? plain_squares : leftover, inv(variances)));
  } else {
    target += -(sum(n_rows) - integrated * n_units * n_terms) * log_common
              - 0.5 * sum(leftover) / variance;
  }
  if (integrated) {
    // q ~ Normal(R mean, R Sigma R' + sigma^2 I) under each component.
    matrix[n_units, n_components] sorted_fits = rep_matrix(0, n_units, n_components);
    for (g in 1 : n_designs) {
      int first = first_member[g];
      int last = first_member[g + 1] - 1;
      int count = last - first + 1;
      int used = design_rank[g];
      matrix[n_terms, n_terms] to_outcome = unwhitener * design_root[g]';
      matrix[n_terms, n_terms] flipped = design_root[g]';
      for (k in 1 : n_components) {
        matrix[n_terms, n_terms] spread = mdivide_left_tri_low(
            stretch_map * precision_root(root_log_diagonal[k], root_below[k]), to_outcome);
        // Takes (q, covariates, 1) to the gap between q and its mean.
        matrix[n_moments, n_terms] to_gap;
        to_gap[1 : n_terms] = identity_matrix(n_terms);
        for (f in 1 : n_covariates) {
          to_gap[n_terms + f] = -row(effects * flipped, f);
        }
        to_gap[n_moments] = -base_mean' * flipped - white_mean[k]' * to_outcome;
        if (!has_unit_sigmas) {
          matrix[n_terms, n_terms] root = cholesky_decompose(add_diag(crossprod(spread), variance));
          to_gap *= mdivide_left_tri_low(root, identity_matrix(n_terms))';
          real log_volume = sum(log(diagonal(root)));
          if (n_components == 1) {
            target += -0.5 * dot_product(to_vector(to_gap), to_vector(moments[g] * to_gap))
                      - count * log_volume;
          } else {
            sorted_fits[first : last, k] = square(summaries[by_design[first : last]] * to_gap)
                                           * rep_vector(-0.5, n_terms) - log_volume;
          }
        } else if (used > 0) {
          // Along the eigenvectors of R Sigma R', every unit's covariance is diagonal.
          array[used] int informed = informed_first[g, 1 : used];
          matrix[used, used] between = crossprod(spread[ : , informed]);
          matrix[n_moments, used] to_axes = to_gap[ : , informed] * eigenvectors_sym(between);
          row_vector[used] along_axes = eigenvalues_sym(between)';
          sorted_fits[first : last, k] = diagonal_normals(summaries[by_design[first : last]],
                                                          to_axes, along_axes,
                                                          variances[by_design[first : last]]);
        }
      }
    }
    fits = sorted_fits[by_unit];
  } else {
    for (k in 1 : n_candidates) {
      #include blocks/candidate.stan
      vector[n_units * n_terms] errors
          = stacked_outcome - csr_matrix_times_vector(n_units * n_terms, n_units * n_terms,
                                                      entry_value, entry_column, first_entry,
                                                      to_vector(coefficients));
      vector[n_units] squares = group_sums(square(errors), first_row);
      if (has_unit_sigmas) {
        fits[ : , k] = squares .* (-0.5 * inv(variances));
      } else {
        fits[ : , k] = squares * (-0.5 / variance);
      }
    }
  }
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
