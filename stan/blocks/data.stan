// The population's data, which every program shares. docs/stan.md describes each item.
int<lower=1> n_units;
int<lower=1> n_terms;
int<lower=1> n_components;
int<lower=0, upper=2> covariance; // within a component: 0 none, 1 diagonal, 2 full
// Each unit's coefficients are 0 sampled, 1 observed, or 2 summed out, as latent classes' always are.
int<lower=0, upper=2> coefficient_role;
int<lower=0, upper=1> sticks; // top weights: 0 Dirichlet, 1 stick-breaking
int<lower=0, upper=2> markets; // mixes: 0 the same for all, 1 one per market, 2 one per type
int<lower=1> n_markets;
int<lower=1> n_mixes;
array[n_units] int<lower=1, upper=n_markets> market;
int<lower=0> n_covariates;
matrix[n_covariates, n_units] covariates;

// Sigma ~ InvWishart(base_nu, D base_scale D), mu ~ Normal(base_mean, Sigma / base_kappa).
vector[n_terms] base_mean;
real<lower=0> base_kappa;
real<lower=n_terms - 1> base_nu;
cov_matrix[n_terms] base_scale;
real<lower=0> base_stretch_sd; // of each attribute's log in the diagonal D, or 0 for D = I
vector<lower=0>[n_terms] effect_sd; // of each covariate's effect on that term
// The priors of whatever else is learned. A pooled model has none of them, and may leave them out.
array[covariance > 0 || n_components > 1 ? n_terms : 0] int<lower=1, upper=n_terms> attribute;
matrix[size(attribute) > 0 ? 2 : 0, n_terms] base_mean_prior; // means, then SDs; 0s fix the mean
vector[size(attribute) > 0 ? max(attribute) : 0] stretch_centre; // the prior mean of each log
vector<lower=0>[rows(base_mean_prior)] stretch_prior; // the SD that the logs share, and the floor
vector<lower=0>[rows(base_mean_prior)] kappa_prior; // its shape or 0, and its floor or 0
vector<lower=0>[rows(base_mean_prior)] strength_prior; // their shape, and their mean or 0
array[size(attribute) > 0] int<lower=0, upper=1> cauchy_effects;
// Centred covariates on membership, which only a mixture has, and the prior SD of their effects.
array[n_components > 1] int<lower=0> n_segment_covariates;
matrix[sum(n_segment_covariates), n_units] segment_covariates;
vector<lower=0>[rows(segment_covariates) > 0] segment_effect_sd;
// Top weights, mixes, types: the concentration, or 0 to learn it from Gamma(shape, rate).
vector<lower=0>[3] fixed_concentration;
matrix<lower=0>[3, 2] concentration_prior;

// Changes of variables that speed up sampling and leave the posterior as it is.
// Whitened coefficients are whitener' (coefficients - base_mean). Unless the coefficients are
// sampled and their covariance is full, the whitener must be lower triangular.
matrix[n_terms, n_terms] whitener;
// The power of each term's stretch that a mixture's means are measured in, if units are sampled.
vector[size(attribute)] mean_power;
// 1 to map a unit's raw values to coefficients in each component, or 0 to map them once.
array[n_components > 1] int<lower=0, upper=1> units_by_component;
// What reparameterization/units.stan needs of each unit. All but the centre are whitened.
matrix[coefficient_role == 0 ? n_units : 0, n_terms] unit_centre;
matrix[rows(unit_centre), n_terms] unit_lead;
matrix<lower=0, upper=1>[rows(unit_centre), n_terms] unit_give;
array[rows(unit_centre)] matrix[n_terms, n_terms] unit_root; // lower triangular
