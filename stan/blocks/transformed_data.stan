// Sizes and fixed matrices of the population.
int n_latent = rows(unit_centre);
int n_spread = covariance > 0 ? n_components : 0;
int n_below = covariance == 2 ? (n_terms * (n_terms - 1)) %/% 2 : 0;
// Summed-out coefficients need the likelihood under every component; otherwise one serves.
int n_candidates = coefficient_role == 2 ? n_components : 1;

int n_learned = 0;
matrix[3, 2] learned_prior;
for (level in 1 : 3) {
  if (fixed_concentration[level] == 0) {
    n_learned += 1;
    learned_prior[n_learned] = concentration_prior[level];
  }
}

array[n_units] int market_members = sort_indices_asc(market);
array[n_markets + 1] int market_start = rep_array(0, n_markets + 1);
market_start[1] = 1;
for (i in 1 : n_units) {
  market_start[market[i] + 1] += 1;
}
market_start = cumulative_sum(market_start);

matrix[n_units, n_covariates] unit_covariates = covariates';
matrix[n_units, n_terms] base_means = rep_matrix(base_mean', n_units);
matrix[n_terms, n_terms] unwhitener = inverse(whitener);
matrix[n_terms, n_terms] white_scale = quad_form_sym(base_scale, whitener);
matrix[n_terms, n_terms] point_precision = base_kappa * base_nu * inverse_spd(white_scale);

array[2, n_terms + n_below] int pairs = term_pairs(n_terms, covariance == 2);
int n_pairs = n_terms + n_below;
matrix[n_terms, n_pairs] first_of_pair = whitener[ : , pairs[1]];
matrix[n_terms, n_pairs] second_of_pair = whitener[ : , pairs[2]];
array[n_pairs] int pair_cell;
vector[n_pairs] pair_weight;
// The base measure is a polynomial in the same precisions: these are its coefficients.
vector[n_pairs] pair_scale;
for (n in 1 : n_pairs) {
  pair_cell[n] = pairs[1, n] + n_terms * (pairs[2, n] - 1);
  pair_weight[n] = pairs[1, n] == pairs[2, n] ? -0.5 : -1;
  pair_scale[n] = white_scale[pairs[1, n], pairs[2, n]];
}
// Bartlett's degrees of freedom for each diagonal entry of a precision's root.
row_vector[n_terms] freedom;
for (a in 1 : n_terms) {
  freedom[a] = base_nu + 1 - (covariance == 2 ? a : n_terms);
}

// All the units' roots as one sparse matrix, acting on unit_raw column by column.
int n_root_entries = n_latent * ((n_terms * (n_terms + 1)) %/% 2);
vector[n_root_entries] root_value;
array[n_root_entries] int root_column;
array[n_latent * n_terms + 1] int root_start;
root_start[1] = 1;
for (a in 1 : n_terms) {
  for (i in 1 : n_latent) {
    int first = root_start[(a - 1) * n_latent + i];
    for (b in 1 : a) {
      root_value[first + b - 1] = unit_root[i, a, b];
      root_column[first + b - 1] = (b - 1) * n_latent + i;
    }
    root_start[(a - 1) * n_latent + i + 1] = first + a;
  }
}
