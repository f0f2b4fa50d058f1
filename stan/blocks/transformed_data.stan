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
// Coefficients that depend on the component need the likelihood under each; otherwise one serves.
int n_candidates
    = coefficient_role == 2 || (n_latent > 0 && sum(units_by_component)) ? n_components : 1;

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
matrix[n_units, rows(segment_covariates)] unit_segment_covariates = segment_covariates';
matrix[n_components, n_components] centring = identity_matrix(n_components) - 1.0 / n_components;
// Column g of effect_weight sums attribute g's squared effects, each over its scale.
matrix[n_terms, n_terms] effect_weight = rep_matrix(0, n_terms, n_terms);
matrix[n_terms, n_terms] cauchy_power = identity_matrix(n_terms);
for (a in 1 : n_terms) {
  int g = varies ? attribute[a] : a;
  effect_weight[a, g] = 1 / square(effect_sd[a]);
  cauchy_power[g, g] += 1;
}
matrix[n_units, n_terms] base_means = rep_matrix(base_mean', n_units);
matrix[n_terms, n_terms] point_precision = base_kappa * base_nu * inverse_spd(base_scale);
vector[n_terms] minus_halves = rep_vector(-0.5, n_terms);
matrix[n_terms, n_terms] identity = identity_matrix(n_terms);

// Bartlett's degrees of freedom for each diagonal entry of a precision's root.
vector[n_terms] freedom;
for (a in 1 : n_terms) {
  freedom[a] = base_nu + 1 - (covariance == 2 ? a : n_terms);
}

#include reparameterization/transformed_data.stan
