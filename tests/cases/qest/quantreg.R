# Writes quantreg.json: Rscript quantreg.R FOLDER_OF_TABLES > quantreg.json
suppressMessages(library(quantreg))
formulas <- c(engel = "foodexp ~ income", barro = "y_net ~ lgdp2 + fse2 + gedy2 + Iy2 + gcony2")
listed <- function(x) paste0("[", paste(sprintf("%.12g", x), collapse = ", "), "]")
cases <- c()
for (name in names(formulas)) for (tau in c(0.1, 0.25, 0.5, 0.75, 0.9)) {
  fit <- rq(as.formula(formulas[name]), tau, read.csv(file.path(commandArgs(TRUE), paste0(name, ".csv"))))
  set.seed(1)
  errors <- function(se) listed(suppressWarnings(summary(fit, se = se, R = 4000))$coefficients[, 2])
  cases <- c(cases, sprintf(
    '{"table": "%s", "formula": "%s", "tau": %g, "loss": %.12g,\n "coef": %s,\n "bootstrap": %s}',
    name, formulas[name], tau, fit$rho, listed(coef(fit)), errors("boot")
  ))
}
cat("[\n", paste(cases, collapse = ",\n"), "\n]\n", sep = "")
