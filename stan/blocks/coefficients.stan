// Opens a model block, before the likelihood. Declares:
//   shifts        (units, terms) the origin of the means, plus what each unit's covariates add
//   coefficients  (units, terms) for blocks/candidate.stan to fill
//   fits          (units, candidates) for the program to fill with each unit's log-likelihood: one
//                 column, or one for each component where the coefficients depend on it
// The includes only change variables. Neither is part of the model.
#include reparameterization/components.stan
#include reparameterization/unit_deviations.stan
matrix[n_units, n_terms] shifts = unit_covariates * effects + base_means;
matrix[n_units, n_terms] coefficients;
array[n_latent > 0 ? n_candidates : 0] matrix[n_units, n_terms] candidates;
matrix[n_units, n_candidates] fits;
