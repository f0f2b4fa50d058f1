// The beta-binomial: unit i has successes[i] ~ Binomial(trials[i], rate[i]), and the rates are
// Beta(alpha, beta). They are integrated out; given alpha and beta, rate[i] is
// Beta(alpha + successes[i], beta + trials[i] - successes[i]).
functions {
  // A row for each distinct count: the count, and how many units have it.
  matrix tally(vector counts) {
    matrix[rows(counts), 2] found;
    int n = 0;
    for (count in sort_asc(counts)) {
      if (n == 0 || count != found[n, 1]) {
        n += 1;
        found[n] = [count, 0];
      }
      found[n, 2] += 1;
    }
    return found[1 : n];
  }

  // The sum over the units of log(x (x + 1) ... (x + count - 1)).
  real log_rising(real x, data matrix tallied) {
    return dot_product(tallied[ : , 2], lgamma(x + tallied[ : , 1]) - lgamma(x));
  }
}
data {
  int<lower=1> n_units;
  // Whole numbers. They are vectors because impressions can outgrow an int.
  vector<lower=0>[n_units] trials;
  vector<lower=0, upper=trials>[n_units] successes;
  vector<lower=0>[2] alpha_prior; // alpha ~ Gamma(shape, rate)
  vector<lower=0>[2] beta_prior; // beta ~ Gamma(shape, rate)
}
transformed data {
  matrix[rows(tally(successes)), 2] by_successes = tally(successes);
  matrix[rows(tally(trials - successes)), 2] by_failures = tally(trials - successes);
  matrix[rows(tally(trials)), 2] by_trials = tally(trials);
}
parameters {
  // alpha and beta move together, and these two hardly do.
  real log_odds; // log(alpha / beta)
  real log_size; // log(alpha + beta)
}
transformed parameters {
  real alpha = exp(log_size + log_inv_logit(log_odds));
  real beta = exp(log_size + log1m_inv_logit(log_odds));
}
model {
  target += log_rising(alpha, by_successes) + log_rising(beta, by_failures)
            - log_rising(alpha + beta, by_trials);
  // The gamma priors, times the Jacobian alpha * beta.
  target += alpha_prior[1] * log(alpha) - alpha_prior[2] * alpha;
  target += beta_prior[1] * log(beta) - beta_prior[2] * beta;
}
generated quantities {
  real population_mean = inv_logit(log_odds);
}
