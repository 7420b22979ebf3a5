package idgen

// OpenSnowflakeWithClock lets a test step the wall clock.
var OpenSnowflakeWithClock = openSnowflake
