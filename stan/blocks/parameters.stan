// The population's parameters, all unconstrained. Those that a structure lacks have size zero.
matrix[n_latent, n_terms] unit_raw;
array[n_components] vector[n_terms] white_mean;
array[n_spread] vector[n_terms] root_log_diagonal;
array[n_spread] vector[n_below] root_below;
vector[n_stretched] log_stretch;
matrix[n_covariates, n_terms] white_effects;
vector[n_components - 1] breaks;
matrix[markets > 0 ? n_mixes : 0, n_components] mix_raw;
vector[markets == 2 ? n_mixes - 1 : 0] type_breaks;
vector[n_learned] log_concentration;
