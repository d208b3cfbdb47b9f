# Prints the loss and the best time of summary(rq(y ~ .)): Rscript quantreg_summary.R CSV TAU METHOD SE
suppressMessages(library(quantreg))
given <- commandArgs(TRUE)
data <- read.csv(given[1])
fit <- function() rq(y ~ ., as.numeric(given[2]), data, method = given[3])
once <- function() {
  start <- Sys.time()
  suppressWarnings(summary(fit(), se = if (given[4] != "default") given[4]))
  as.numeric(Sys.time() - start, units = "secs")
}
first <- once()
cat(sprintf("%.15g", c(fit()$rho, min(first, replicate(max(2, min(200, 1 / first)), once())))))
