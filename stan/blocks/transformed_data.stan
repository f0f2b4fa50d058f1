// Sizes and fixed matrices of the population.
int n_latent = rows(unit_centre);
int n_spread = covariance > 0 ? n_components : 0;
int n_below = covariance == 2 ? (n_terms * (n_terms - 1)) %/% 2 : 0;
int varies = size(attribute) > 0;
int n_stretched = base_stretch_sd > 0 ? rows(stretch_centre) : 0;
int learns_mean = varies ? base_mean_prior[2, 1] > 0 : 0;
int learns_kappa = varies ? kappa_prior[1] > 0 : 0;
int n_shaped = varies && covariance == 2 ? n_terms * (strength_prior[2] > 0) : 0;
int n_attribute_below = 0;
for (a in 1 : n_shaped) {
  for (b in 1 : a - 1) {
    n_attribute_below += attribute[a] == attribute[b];
  }
}
real common_stretch_weight = 0;
if (n_stretched > 0) {
  real ratio = square(stretch_prior[1] / base_stretch_sd);
  common_stretch_weight = ratio / (1 + n_stretched * ratio) / square(base_stretch_sd);
}
// The scale over a typical component's covariance.
real scale_weight = fmax(base_nu - (covariance == 2 ? 0.5 * (n_terms + 1) : n_terms), 0.5);
// Summed-out coefficients need the likelihood under every component; otherwise one serves.
int n_candidates = coefficient_role == 2 ? n_components : 1;

int n_learned = 0;
array[3] int learned; // each concentration's place in log_concentration, or 0 if it is fixed
for (level in 1 : 3) {
  n_learned += fixed_concentration[level] == 0;
  learned[level] = fixed_concentration[level] == 0 ? n_learned : 0;
}

array[n_units] int unit_mix = markets == 1 ? market : rep_array(1, n_units);
array[n_units] int market_members = sort_indices_asc(market);
array[n_markets + 1] int market_start = rep_array(0, n_markets + 1);
market_start[1] = 1;
for (i in 1 : n_units) {
  market_start[market[i] + 1] += 1;
}
market_start = cumulative_sum(market_start);

matrix[n_units, n_covariates] unit_covariates = covariates';
// Column g of effect_weight sums attribute g's squared effects, each over its scale.
matrix[n_terms, n_terms] effect_weight = rep_matrix(0, n_terms, n_terms);
matrix[n_terms, n_terms] cauchy_power = identity_matrix(n_terms);
for (a in 1 : n_terms) {
  int g = varies ? attribute[a] : a;
  effect_weight[a, g] = 1 / square(effect_sd[a]);
  cauchy_power[g, g] += 1;
}
matrix[n_units, n_terms] base_means = rep_matrix(base_mean', n_units);
matrix[n_terms, n_terms] flipped_whitener = whitener';
matrix[n_terms, n_terms] white_scale_root = cholesky_decompose(base_scale)';
white_scale_root *= whitener;
matrix[n_terms, n_terms] unwhitener = flipped_whitener * whitener;
unwhitener = inverse_spd(unwhitener) * flipped_whitener;
matrix[n_terms, n_terms] point_precision = base_kappa * base_nu * inverse_spd(base_scale);

// Two matrix products pick out each pair's whitened factors, for all units.
int n_pairs = 1 + 2 * n_terms + n_below;
array[n_pairs, 2] int pairs = term_pairs(n_terms, covariance == 2);
matrix[n_terms, n_pairs] first_of_pair;
matrix[n_terms, n_pairs] second_of_pair;
matrix[n_units, n_pairs] first_is_one;
matrix[n_units, n_pairs] second_is_one;
for (n in 1 : n_pairs) {
  int a = pairs[n, 1];
  int b = pairs[n, 2];
  for (c in 1 : n_terms) {
    first_of_pair[c, n] = a > 0 ? whitener[c, a] : 0;
    second_of_pair[c, n] = b > 0 ? whitener[c, b] : 0;
  }
  for (i in 1 : n_units) {
    first_is_one[i, n] = a == 0;
    second_is_one[i, n] = b == 0;
  }
}
// Bartlett's degrees of freedom for each diagonal entry of a precision's root.
vector[n_terms] freedom;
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
// A unit's posterior mean moves by its covariance times the prior's pull.
int follows = n_components == 1 || sum(units_follow);
matrix[follows * n_latent * n_terms, n_terms] raw_per_mean;
for (i in 1 : follows * n_latent) {
  matrix[n_terms, n_terms] pulled = flipped_whitener * unit_root[i];
  for (a in 1 : n_terms) {
    for (b in 1 : n_terms) {
      raw_per_mean[(a - 1) * n_latent + i, b] = pulled[b, a];
    }
  }
}
