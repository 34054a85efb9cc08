module gale

go 1.26.0
